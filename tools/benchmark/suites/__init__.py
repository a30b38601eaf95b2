"""A suite is a function that measures, and one that sets its saved figures beside their targets."""
