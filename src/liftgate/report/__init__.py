"""What a run tells people: summary.json, report.html and its charts."""
