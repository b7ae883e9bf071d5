import sys

from asofml.cli.main import main

sys.exit(main())
