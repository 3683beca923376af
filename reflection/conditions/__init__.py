"""What the miner and synthesis both build conditions from: sampled episodes, their values, and sets of calls."""
