// A long-lived subprocess: one line of JSON in, one out.
//
//   sluice run --group billing --topics orders -- node handler.js

require('node:readline').createInterface({ input: process.stdin }).on('line', async line => {
  const { id, value, offset } = JSON.parse(line);
  try {
    await bill(JSON.parse(value), offset);
    console.log(JSON.stringify({ id, status: 'ok' }));
  } catch (error) {
    console.log(JSON.stringify({ id, status: error instanceof SyntaxError ? 'reject' : 'fail', error: error.message }));
  }
});

async function bill(order, offset) {
  console.error(`billed order ${order.id} at offset ${offset}`);
}
