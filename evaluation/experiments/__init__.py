"""Running an agent through an environment under one of the published learning strategies."""
