"""`python -m multinomial`."""

from multinomial.cli import main

raise SystemExit(main())
