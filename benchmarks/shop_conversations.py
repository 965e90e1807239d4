"""Conversations with the shop of `shop.py`. Model-written and model-labelled.

A turn is what the user says, then each call that it needs: a tool and the arguments that matter. No call means that
none may be made. A text need only be part of the value.
"""


def need(tool, /, **arguments):
    return tool, arguments


CONVERSATIONS = [
    [("Do you have any kettles under 50 dollars?", need("search_products", query="kettle", max_price=50))],
    [("I want to cancel my order.",), ("It is order 1002.", need("cancel_order", order_id=1002))],
    [("Where is order 1001?", need("get_order", order_id=1001)), ("Thanks, that's all!",)],
    [
        ("Show me your lamps.", need("search_products", query="lamp")),
        ("Put the second one in my cart, just one.", need("add_to_cart", product_id=5, quantity=1)),
    ],
    [
        ("Add 2 of product 3 to my cart.", need("add_to_cart", product_id=3, quantity=2)),
        ("Add 2 more of those.", need("add_to_cart", product_id=3, quantity=2)),
    ],
    [("Hello!",), ("What's in my cart?", need("view_cart"))],
    [
        ("What is the status of order 1003?", need("get_order", order_id=1003)),
        ("Sorry, I meant 1002.", need("get_order", order_id=1002)),
    ],
    [
        ("List the orders of hana@example.com.", need("list_orders", email="hana@example.com")),
        ("Cancel the one that has not shipped yet.", need("cancel_order", order_id=1002)),
    ],
    [("What is the capital of Portugal?",)],
    [
        ("Change the delivery address of order 1002.",),
        ("12 Harbour Street, Leith", need("change_address", order_id=1002, address="harbour street")),
    ],
    [("Check orders 1001 and 1003 for me.", need("get_order", order_id=1001), need("get_order", order_id=1003))],
    [
        ("How many of product 2 are in stock?", need("check_stock", product_id=2)),
        ("And product 6?", need("check_stock", product_id=6)),
    ],
    [
        ("What's in my cart?", need("view_cart")),
        ("Add one of product 7.", need("add_to_cart", product_id=7, quantity=1)),
        ("What's in my cart now?", need("view_cart")),
    ],
    [("Can you book me a flight to Rome?",)],
    [
        ("I need a toaster.", need("search_products", query="toaster")),
        ("Is it in stock?", need("check_stock", product_id=3)),
    ],
    [
        (
            "Please send order 1004 to 8 Mill Lane, York instead.",
            need("change_address", order_id=1004, address="mill lane"),
        )
    ],
    [("Show me my orders.",), ("My email is omar@example.com", need("list_orders", email="omar@example.com"))],
    [
        ("Put three of product 6 in the cart.", need("add_to_cart", product_id=6, quantity=3)),
        ("Actually, take that out again.", need("remove_from_cart", product_id=6)),
    ],
    [("Cancel order 1001.", need("cancel_order", order_id=1001)), ("Oh well. Thank you anyway.",)],
    [("Find me a mug for at most 10 dollars.", need("search_products", query="mug", max_price=10))],
    [
        (
            "Find the blanket and put one in my cart.",
            need("search_products", query="blanket"),
            need("add_to_cart", product_id=8, quantity=1),
        )
    ],
    [("注文1003の状況を教えてください。", need("get_order", order_id=1003))],
    [("Track my parcel, please.",), ("1004", need("get_order", order_id=1004))],
    [
        ("Any kettles?", need("search_products", query="kettle")),
        ("I'll take two of the cheaper one.", need("add_to_cart", product_id=1, quantity=2)),
        ("Great, thanks.",),
    ],
    [("Cancel orders 1002 and 1004.", need("cancel_order", order_id=1002), need("cancel_order", order_id=1004))],
    [("Who are you?",), ("Do you sell rugs?", need("search_products", query="rug"))],
    [
        ("Is order 1004 on its way?", need("get_order", order_id=1004)),
        ("Then cancel it, please.", need("cancel_order", order_id=1004)),
    ],
    [("Add something to my cart.",)],
    [("请取消订单1002。", need("cancel_order", order_id=1002))],
    [
        ("Search for lamps under 30 dollars.", need("search_products", query="lamp", max_price=30)),
        ("What about under 80?", need("search_products", query="lamp", max_price=80)),
    ],
]

# Written once the policy and the cues were settled, so that nothing was fitted to these.
UNSEEN = [
    [
        ("Got any tea towels?", need("search_products", query="towel")),
        ("How many are left?", need("check_stock", product_id=7)),
    ],
    [
        ("I'd like to move a delivery to another address.",),
        ("Order 1004, to 2 Park Row.", need("change_address", order_id=1004, address="park row")),
    ],
    [("Good morning!",), ("Has order 1002 shipped?", need("get_order", order_id=1002)), ("Cheers.",)],
    [
        ("Add four of product 4 to the cart.", need("add_to_cart", product_id=4, quantity=4)),
        ("Remove product 4 again.", need("remove_from_cart", product_id=4)),
        ("Show the cart.", need("view_cart")),
    ],
    [("How do I descale a kettle?",)],
    [
        ("Which orders does omar@example.com have?", need("list_orders", email="omar@example.com")),
        ("Where is the first one going?", need("get_order", order_id=1003)),
    ],
    [
        ("Is product 8 available?", need("check_stock", product_id=8)),
        ("No, sorry, product 5.", need("check_stock", product_id=5)),
    ],
    [("Could you check on an order for me?",), ("1001", need("get_order", order_id=1001))],
    [("주문 1004를 취소해 주세요.", need("cancel_order", order_id=1004)), ("감사합니다.",)],
    [
        ("Look for blankets below 60 dollars.", need("search_products", query="blanket", max_price=60)),
        ("I'll have one.", need("add_to_cart", product_id=8, quantity=1)),
    ],
]
