"""`python -m handid`"""

from handid.cli import main

main()
