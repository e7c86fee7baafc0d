"""From a file of any format to a `Table` of cells."""
