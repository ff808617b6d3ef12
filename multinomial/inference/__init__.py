"""Tests, margins and fit statistics: functions from a `Fitted` to long frames."""
