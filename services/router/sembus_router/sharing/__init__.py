"""Which router works on which share of the subscriptions, and how far each has come."""
