"""Constants for starting subprocesses."""

import sys

# Runs avatar-bridge itself. With -P and -E, and a working directory outside the project, it imports no project code.
SELF_COMMAND = (sys.executable, "-P", "-E", "-m", "avatar_bridge")
CREATE_NO_WINDOW = 0x08000000 if sys.platform == "win32" else 0  # for `creationflags`: open no console window
