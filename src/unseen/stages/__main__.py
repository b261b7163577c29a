"""Run one job of the workflow: in a copy of the warm process if there is one, and else here."""

import sys

from unseen.stages import warm

if (status := warm.hand_over(sys.argv[1:])) is not None:
    sys.exit(status)
else:
    from unseen.stages.runner import main

    main(sys.argv[1:])
