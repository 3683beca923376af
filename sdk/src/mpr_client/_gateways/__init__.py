"""The commands that govern an agent from outside its code: `mpr-hook`, `mpr-proxy` and `mpr-mcp`."""
