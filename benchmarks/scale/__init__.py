"""How MPR behaves at 10,000 and 100,000 episodes. docs/benchmarks.md has the method and the figures."""
