"""Raw Japanese text: its sentences, predicates and grammar. Nothing here imports torch."""
