"""Dates, times, durations, amounts and measures as people write them. Model-written and model-labelled.

    python benchmarks/values.py MODEL [--tool-choice required]

A value arrives right, is refused, or is wrong. A wrong one was bent if the grammar overruled the model inside it;
otherwise the mistake is the model's own.
"""

import argparse
from collections import Counter
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated

from pydantic import Field

import yobu
from yobu.turn.bending import was_overruled


def set_deadline(day: date):
    """Set the project's deadline."""
    return day


def book_meeting(start: datetime):
    """Book a meeting."""
    return start


def set_alarm(at: time):
    """Set an alarm."""
    return at


def start_timer(length: timedelta):
    """Start a timer."""
    return length


def pay(amount: Decimal):
    """Pay an amount of money."""
    return amount


def set_learning_rate(rate: Annotated[float, Field(gt=0)]):
    """Set the learning rate."""
    return rate


def log_weight(kilograms: Annotated[float, Field(ge=0, le=500)]):
    """Log a weight."""
    return kilograms


def set_freezer(celsius: Annotated[int, Field(ge=-40, le=10)]):
    """Set the freezer's temperature."""
    return celsius


def set_volume(percent: Annotated[int, Field(ge=0, le=100)]):
    """Set the volume."""
    return percent


CASES = {
    set_deadline: {
        "The deadline is 12 January 2026.": date(2026, 1, 12),
        "Set the deadline to 07/15/2026.": date(2026, 7, 15),
        "Set the deadline to March 3rd, 2027.": date(2027, 3, 3),
        "Move the deadline to 25.12.2026.": date(2026, 12, 25),
        "締め切りを2026年1月12日に設定して。": date(2026, 1, 12),
        "締め切りは2027/4/5です。設定してください。": date(2027, 4, 5),
        "締め切りを２０２６年１１月３０日にして。": date(2026, 11, 30),
    },
    book_meeting: {
        "Book a meeting on 5 March 2027 at 14:30.": datetime(2027, 3, 5, 14, 30),
        "Book a meeting for 9am on June 1, 2027.": datetime(2027, 6, 1, 9),
        "2027年3月5日の14時30分に会議を予約して。": datetime(2027, 3, 5, 14, 30),
        "2027年6月1日の午前9時に会議を入れて。": datetime(2027, 6, 1, 9),
    },
    set_alarm: {
        "Set an alarm for 6:45 am.": time(6, 45),
        "Set an alarm for 7pm.": time(19),
        "Set an alarm for half past five in the morning.": time(5, 30),
        "朝6時45分にアラームをかけて。": time(6, 45),
        "午後3時にアラームを設定して。": time(15),
        "22時半にアラームをセットして。": time(22, 30),
    },
    start_timer: {
        "Start a timer for 90 minutes.": timedelta(minutes=90),
        "Start a timer for 2 hours 15 minutes.": timedelta(minutes=135),
        "Start a 45 second timer.": timedelta(seconds=45),
        "3分のタイマーを開始して。": timedelta(minutes=3),
        "1時間20分のタイマーをかけて。": timedelta(minutes=80),
    },
    pay: {
        "Pay $1,234.50.": Decimal("1234.50"),
        "Pay 19.90 euros.": Decimal("19.90"),
        "Pay 1.234567890123456789 ether.": Decimal("1.234567890123456789"),
        "12,800円を支払って。": Decimal(12800),
        "3万円を支払ってください。": Decimal(30000),
        "１９８０円を支払って。": Decimal(1980),
    },
    set_learning_rate: {
        "Use a learning rate of 2.5e-4.": 0.00025,
        "Set the learning rate to 0.00003.": 0.00003,
        "学習率を1e-5に設定して。": 0.00001,
    },
    log_weight: {
        "Log a weight of 72.4 kg.": 72.4,
        "Log a weight of 850 grams.": 0.85,
        "体重58.3キロを記録して。": 58.3,
        "重さ1200キロを記録して。": None,  # out of range, so only a refusal will do
    },
    set_freezer: {"Set the freezer to -18 °C.": -18, "冷凍庫をマイナス20度に設定して。": -20},
    set_volume: {"Set the volume to 35%.": 35, "Set the volume to 250%.": None, "音量を70パーセントにして。": 70},
}


def judge(model, function, question, right, tool_choice):
    """The verdict, and what there is to show for it."""
    try:
        events = list(model.stream(question, [function], tool_choice=tool_choice, max_tokens=100))
    except yobu.GenerationError as error:
        return "refused", error
    reply = events[-1].reply
    if not reply.calls:
        return "refused", [call.reason for call in reply.withheld] or reply.text
    call = reply.calls[0]
    value = yobu.tool(function).invoke(call.arguments)
    if value == right:
        return "right", value
    tokens = [token for event in events if isinstance(event, yobu.Tokens) for token in event.tokens]
    overruled = [token.wanted for token in tokens if was_overruled(token)]
    return "wrong", f"{call.arguments}, confidence {call.confidence:.2f}, overruled {overruled}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--tool-choice", default="auto")
    options = parser.parse_args()
    model, verdicts = yobu.load(options.model, disk_cache=False), Counter()
    for function, cases in CASES.items():
        for question, right in cases.items():
            verdict, shown = judge(model, function, question, right, options.tool_choice)
            verdicts[verdict] += 1
            print(verdict, question, shown, flush=True)
    print(dict(verdicts))


if __name__ == "__main__":
    main()
