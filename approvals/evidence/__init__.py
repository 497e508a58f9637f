"""What an approver is shown beside the call itself."""
