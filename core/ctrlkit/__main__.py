from ctrlkit.runs.cli import main

raise SystemExit(main())
