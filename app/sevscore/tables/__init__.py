"""Reading, scoring and writing tables.

Data flows one way: file → `Table` (chunks of cells) → `Binding` (matrix) → `Model` → scored chunks → file.
"""
