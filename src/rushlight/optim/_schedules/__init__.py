"""The schedules that ``lr_scheduler`` offers, by family."""
