"""The downloader: address rule, robots.txt, pacing and the page store."""
