"""`sayso doctor`: looks at the installation without changing it, and says how to mend what is wrong."""
