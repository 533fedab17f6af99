"""What travels over NATS. Each message, subject and request is declared once, here."""
