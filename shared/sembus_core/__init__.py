"""What client and services share. It is no public interface: users import `sembus`."""
