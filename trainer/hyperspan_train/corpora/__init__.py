"""Commands that prepare the data of the shipped recipes."""
