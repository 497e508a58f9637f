"""The AG-UI protocol, which ready chat front ends speak. A thread is a conversation, and a user's message a turn."""
