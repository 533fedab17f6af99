"""Records what a real MongoDB matches for random filters over awkward documents.

    python record_mongodb.py mongodb://127.0.0.1:27017 600 1 > mongodb.json

The arguments are a scratch server, the number of filters and a seed. Needs `pip install pymongo`.
"""

import json
import random
import sys

import pymongo

SCALARS = [None, True, False, 0, 1, 1.0, 2.5, -1, "", "a", "A", "ab", "b\n", "a\nb", "é"]
KEYS = ["a", "a", "b", "0", "1"]
PATTERNS = ["^a", "b$", "a.b", "^b", r"\A$", "a b # note", r"\Aa\Z", "[$^ ]", "É", r"\w\w", "(?i)a$"]
COMPARISONS = ["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]


def value(rng, depth):
    kind = rng.random()
    if depth == 0 or kind < 0.35:
        return rng.choice(SCALARS)
    if kind < 0.7:
        return [value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return {rng.choice(KEYS): value(rng, depth - 1) for _ in range(rng.randrange(3))}


def operand(rng):
    return value(rng, rng.choice([0, 0, 1, 2]))


def operators(rng, depth):
    name = rng.choice([*COMPARISONS, "$in", "$nin", "$all", "$exists", "$size", "$regex"])
    if depth and rng.random() < 0.35:
        name = rng.choice(["$not", "$elemMatch", "$elemMatch", "$all", "two"])
    match name:
        case "$all" if depth and rng.random() < 0.4:
            return {name: [element_match(rng, depth - 1) for _ in range(rng.randint(1, 2))]}
        case "$in" | "$nin" | "$all":
            return {name: [operand(rng) for _ in range(rng.randrange(3))]}
        case "$exists":
            return {name: rng.choice([True, False, 1, 0])}
        case "$size":
            return {name: rng.randrange(3)}
        case "$regex":
            return {name: rng.choice(PATTERNS), "$options": rng.choice(["", "i", "m", "s", "x", "im"])}
        case "$not":
            return {name: operators(rng, depth - 1)}
        case "$elemMatch":
            return element_match(rng, depth - 1)
        case "two":
            return operators(rng, depth - 1) | operators(rng, depth - 1)
    return {name: operand(rng)}


def element_match(rng, depth):
    return {"$elemMatch": rng.choice([operators(rng, depth), where(rng, depth), where(rng, depth), {}])}


def where(rng, depth):
    if depth and rng.random() < 0.15:
        return {
            rng.choice(["$and", "$or", "$nor"]): [where(rng, depth - 1) for _ in range(rng.randint(1, 2))]
        }
    path = ".".join(rng.choice(KEYS) for _ in range(rng.choice([1, 1, 2, 2, 3, 4])))
    return {path: operand(rng) if rng.random() < 0.15 else operators(rng, depth)}


def main(url, count, seed):
    rng = random.Random(int(seed))
    documents = [{rng.choice(KEYS): value(rng, 4) for _ in range(3)} for _ in range(40)]
    with pymongo.MongoClient(url) as client:
        collection = client.sembus_filter_cases.documents
        collection.drop()
        collection.insert_many({"_id": n, **document} for n, document in enumerate(documents))
        filters = [where(rng, 3) for _ in range(int(count))]
        cases = [{"filter": f, "matches": sorted(d["_id"] for d in collection.find(f))} for f in filters]
        oracle = f"MongoDB {client.server_info()['version']}"
    print(json.dumps({"oracle": oracle, "documents": documents, "cases": cases}, separators=(",", ":")))


if __name__ == "__main__":
    main(*sys.argv[1:])
