"""Real Scrapy crawls of a site with planted copies, served on the loopback interface."""
