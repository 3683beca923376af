"""How well a run did and how two runs differ: pass^k, learning curves and significance."""
