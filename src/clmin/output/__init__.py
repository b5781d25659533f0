"""DIR and DIR.work: what is written there, and the audit of what is sent."""
