"""What the two rolemask programs share. Nothing here is public API."""
