"""From a treebank's clauses to whole events. Nothing here imports torch."""
