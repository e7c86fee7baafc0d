"""From a table of stays and their timed observations to the features that summarise those."""
