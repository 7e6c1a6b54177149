from langgraph_taoctx.app.cli.main import main

raise SystemExit(main())
