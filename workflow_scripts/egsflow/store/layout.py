"""The names that every stored directory has, relative to it."""

MANIFEST = "manifest.json"
STATE = ".egsflow"
LEDGER = f"{STATE}/owned.json"
RECEIPTS = f"{STATE}/receipts"
BEGUN = f"{STATE}/begun"
DAMAGED = f"{STATE}/damaged.json"
JOURNALS = f"{STATE}/journals"

EGS_DIRECTORY = "egs directory"
DATA_DIRECTORY = "data directory"
PACKED_DIRECTORY = "packed directory"
