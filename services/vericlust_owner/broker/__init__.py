"""The owner's side of Redis: messages in, tasks and arrays out, logins, memory and outages."""
