import random


def orders(count, share, seed=0):
    """Fraud is an odd unit price. Amounts and quantities are drawn alike for both classes, so neither alone tells."""
    draw, made = random.Random(seed), []

    def quantity():
        return max(round(draw.lognormvariate(2, 1)), 1)

    for number in range(count):
        is_fraud, units = draw.random() < share, quantity()
        amount = round((quantity() if is_fraud else units) * draw.lognormvariate(3, 0.1), 2)
        made.append({"id": number, "amount": amount, "quantity": units, "label": "fraud" if is_fraud else "ok"})
    return made
