import sys

from paperclaims.command import main

sys.exit(main())
