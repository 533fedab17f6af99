"""What happens at a time: deadlines, delays and the ticks of schedules."""
