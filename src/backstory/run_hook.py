"""What a host runs: `python -I -S run_hook.py HOST DATA_FOLDER`. Whatever goes wrong, it exits with 0.

A script is compiled at every run and a module only once, which saves a fifth of the hook's time.
"""

import os
import sys

if __name__ == "__main__":
    try:
        sys.path.append(os.path.dirname(__file__))
        __import__("hook").main(*sys.argv[1:])
    finally:
        os._exit(0)
