"""An experiment's conditions and seeds, each run in processes of its own."""
