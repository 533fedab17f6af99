"""Judged queries, and how well a ranking answers one."""

from collections import defaultdict
from math import log2

from benchmarks.common import read_jsonl


def judged_queries(folder):
    """Each query's text, with the grade of every document that is relevant to it."""
    grades = defaultdict(dict)
    for line in (folder / "qrels.tsv").read_text().splitlines():
        query, document, grade = line.split("\t")
        if int(grade) > 0:
            grades[query][document] = int(grade)
    return [
        (row["text"], grades[row["id"]])
        for row in read_jsonl(folder / "queries.jsonl")
        if row["id"] in grades
    ]


def ndcg(ranking, grades):
    def gain(values):
        return sum(value / log2(rank + 2) for rank, value in enumerate(values[:10]))

    return gain([grades.get(id, 0) for id in ranking]) / gain(sorted(grades.values(), reverse=True))


def recall(ranking, grades):
    """The share of the relevant documents that are among the first ten."""
    return len(grades.keys() & ranking[:10]) / len(grades)
