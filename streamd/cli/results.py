"""Prints what a study or a training found."""

from streamd.cli.console import print_table


def print_results(results: dict) -> None:
    """`results` has `tables`, each with a title, columns and rows, and a `summary`."""
    for table in results["tables"]:
        print_table(table["columns"], table["rows"], table["title"])
    print(results["summary"])
