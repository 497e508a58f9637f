"""The pages on which admins set destinations and people see their own."""
