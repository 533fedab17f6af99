"""Synthetic teams, requests, and mail threads to quote beneath them."""

from itertools import product

EXAMPLES = {
    "billing": [
        "I was charged twice",
        "my invoice is wrong",
        "please refund the fee",
        "the bill is too high",
    ],
    "access": ["I cannot log in", "reset my password", "my account is locked", "the login code never came"],
    "shipping": ["where is my parcel", "the box came damaged", "delivery is late", "change my address"],
}
FEE, PARCEL, SOUP = "why is there an extra charge on my bill", "my parcel is late", "a recipe for onion soup"

REQUESTS = [
    ("access", "I can no longer sign in to my account.\nCould you reset my password?"),
    ("access", "The login page rejects my code every time.\nPlease unlock my account."),
    ("access", "Hello,\nmy password stopped working this morning."),
    ("billing", "You took the payment twice this month.\nI would like one of them refunded."),
    ("billing", "The amount on my last invoice is too high.\nPlease correct it."),
    ("shipping", "My package has still not arrived.\nCan you tell me where it is?"),
    ("shipping", "The parcel was crushed when it came.\nPlease send a new one."),
    ("shipping", "I have moved house.\nPlease deliver the order to my new address."),
]
THREADS = {
    "billing": "I was charged twice for the March invoice, and the bill is higher than we agreed.\n"
    "Please refund the extra fee to my card.\nThe invoice also shows the wrong amount of tax.",
    "access": "I cannot log in since the update, and my account is locked.\n"
    "Please reset my password.\nThe login code never came either.",
}
QUOTE_STYLES = [
    "{request}\n\nOn Mon, 3 Mar 2025 at 09:12, Support <help@example.com> wrote:\n{quoted}",
    "{request}\n\nBest regards,\nA. Customer\nAccounts payable, invoices and refunds\n\n"
    "On 3 March 2025, Support Team\n<help@example.com> wrote:\n\n{quoted}",
    "{request}\n\n-----Original Message-----\nFrom: Support\nSent: Monday\nSubject: Your case\n\n{thread}",
    "{request}\r\n\r\nSent from my phone\r\n\r\nFrom: Support\r\nDate: 3 March\r\nTo: me\r\n\r\n{thread}",
    "{request}\n\n{quoted}",
]


def quoted_requests():
    """40 of (team, the request alone, the request above a thread on another subject)."""
    for (team, request), style in product(REQUESTS, QUOTE_STYLES):
        thread = "\n".join([THREADS["access" if team == "billing" else "billing"]] * 3)
        quoted = "\n".join(f"> {line}" for line in thread.splitlines())
        yield team, request, style.format(request=request, thread=thread, quoted=quoted)


def traffic():
    """54 of (team, text)."""
    subjects = {
        "billing": [
            "the charge on my card is wrong",
            "I need a refund of this fee",
            "the invoice is too high",
        ],
        "access": ["I cannot sign in", "my password does not work", "the account is locked again"],
        "shipping": ["my parcel has not come", "the delivery is very late", "the package is damaged"],
    }
    frames = ["{}", "hello, {}", "{}, please help", "{} today", "urgent: {}", "sorry, but {}"]
    return [
        (team, frame.format(text)) for team, texts in subjects.items() for text in texts for frame in frames
    ]
