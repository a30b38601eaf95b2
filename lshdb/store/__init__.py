"""The index in LMDB. No other package imports lmdb, and no transaction or buffer leaves this one."""
