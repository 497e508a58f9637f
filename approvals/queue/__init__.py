"""Finding approvals, and opening what the journal holds for them."""
