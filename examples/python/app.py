"""An HTTP handler.

    uvicorn app:app --port 8080
    sluice run --group billing --topics orders --url http://localhost:8080/orders
"""

from typing import Annotated

from fastapi import FastAPI, Header
from pydantic import BaseModel

app = FastAPI()


class Order(BaseModel):
    id: int
    cents: int


@app.post("/orders")
def bill(order: Order, kafka_offset: Annotated[int, Header()]) -> None:
    """Returning is success and an exception is a retry. What is no Order gets 422: a dead letter."""
    print(f"billed order {order.id} at offset {kafka_offset}", flush=True)
