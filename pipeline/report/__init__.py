"""What a run found or did, as an object, and as text, JSON or HTML."""
