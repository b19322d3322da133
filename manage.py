#!/usr/bin/env python
import sys

from editor_site.launcher import main

if __name__ == "__main__":
    main(["manage", *sys.argv[1:]])
