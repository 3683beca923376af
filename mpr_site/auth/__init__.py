"""Single sign-on, and the limits on wrong passwords."""
