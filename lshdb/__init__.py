"""An exact, durable near-duplicate index."""

from lshdb.errors import Error as Error
