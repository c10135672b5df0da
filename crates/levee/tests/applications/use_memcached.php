<?php
// Uses PHP's memcached extension in the binary protocol. The argument is the memcached port, and
// the server's password is "secret".

function check(mixed $actual, mixed $expected): void
{
    if ($actual !== $expected) {
        throw new Exception(var_export($actual, true) . ' is not ' . var_export($expected, true));
    }
}

function connect(int $port, ?string $password): Memcached
{
    $client = new Memcached();
    $client->setOption(Memcached::OPT_BINARY_PROTOCOL, true);
    if ($password !== null) {
        $client->setSaslAuthData('default', $password);
    }
    $client->addServer('127.0.0.1', $port);
    return $client;
}

$port = (int) $argv[1];
$client = connect($port, 'secret');

$values = ['text' => 'héllo', 'number' => 7, 'list' => array_fill(0, 9000, 1.5)];
check($client->setMulti($values), true);
check($client->getMulti([...array_keys($values), 'none']), $values);
check($client->add('text', 'other'), false);
check($client->replace('none', 'other'), false);
check($client->get('none'), false);
check($client->getResultCode(), Memcached::RES_NOTFOUND);

$cas = $client->get('text', null, Memcached::GET_EXTENDED)['cas'];
check($client->cas($cas, 'text', 'first'), true);
check($client->cas($cas, 'text', 'second'), false);
check($client->getResultCode(), Memcached::RES_DATA_EXISTS);

check($client->increment('number', 5), 12);
check($client->increment('visits', 1, 40, 1000), 40);
check($client->decrement('visits', 100), 0);
check($client->touch('visits', 1000), true);
check($client->delete('visits'), true);
check($client->getStats()["127.0.0.1:$port"]['curr_items'], 3);

foreach ([null, 'wrong'] as $password) {
    check(connect($port, $password)->set('text', 'stranger'), false);
    check(connect($port, $password)->get('text'), false);
}
check($client->get('text'), 'first');

ini_set('session.save_handler', 'memcached');
ini_set('session.save_path', "127.0.0.1:$port");
ini_set('memcached.sess_binary_protocol', '1');
ini_set('memcached.sess_sasl_username', 'default');
ini_set('memcached.sess_sasl_password', 'secret');
foreach ([1, 2, 3] as $visit) {
    session_id('ada');
    check(session_start(), true);
    $_SESSION['visits'] = ($_SESSION['visits'] ?? 0) + 1;
    check($_SESSION['visits'], $visit);
    check($client->add('memc.sess.key.lock.ada', 'held'), false);
    check(session_write_close(), true);
}
check($client->get('memc.sess.key.ada'), 'visits|i:3;');
session_start();
check(session_destroy(), true);
check($client->get('memc.sess.key.ada'), false);

echo "done\n";
