#!/usr/bin/env bash
# Writes a CA, a client's certificate and its key into FOLDER, in the forms that keytool and openssl give.
# usage: make-stores.sh CA CERT KEY FOLDER
set -euo pipefail
cp "$1" "$4/ca.pem"
cp "$2" "$4/client.pem"
cp "$3" "$4/client.key"
cd "$4"
store=store-hunter2 key=key-hunter2
kt() { keytool -J-XX:TieredStopAtLevel=1 -noprompt "$@"; }

openssl pkcs12 -export -in client.pem -inkey client.key -certfile ca.pem -name client -passout pass:$store -out openssl.p12
openssl pkcs12 -export -legacy -in client.pem -inkey client.key -passout pass:$store -out legacy.p12
openssl pkcs12 -export -nokeys -in ca.pem -passout pass:$store -out unmarked.p12
openssl pkcs8 -topk8 -in client.key -passout pass:$key -out aes.key
openssl pkcs8 -topk8 -v1 PBE-SHA1-3DES -in client.key -passout pass:$key -out java.key
openssl pkcs8 -topk8 -v2 aes256 -v2prf hmacWithSHA512 -in client.key -passout pass:$key -out sha512.key
openssl pkey -traditional -aes128 -in client.key -passout pass:$key -out traditional.key
openssl x509 -in ca.pem -outform DER -out ca.der

kt -importcert -alias ca -file ca.pem -keystore trust.p12 -storetype PKCS12 -storepass $store
kt -importcert -alias ca -file ca.pem -keystore trust.jks -storetype JKS -storepass $store
# These two hold the CA as a trusted entry too, as Kafka's guide has it.
cp trust.p12 keytool.p12
cp trust.jks keytool.jks
from=(-importkeystore -srckeystore openssl.p12 -srcstorepass "$store" -srcalias client -deststorepass "$store")
kt "${from[@]}" -destkeystore keytool.p12 -deststoretype PKCS12
kt "${from[@]}" -destkeystore keytool.jks -deststoretype JKS -destkeypass $key
